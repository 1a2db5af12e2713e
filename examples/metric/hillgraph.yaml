goal: Replace a loop with a call of a built-in function, keeping the function's name and results
scope: ["kit/*.py"]
metric:
  command: python3 statements.py
  direction: lower
guard:
  command: python3 -m unittest -q
harness:
  sealed: [statements.py, test_kit.py]
max_iterations: 4
models: local:HuggingFaceTB/SmolLM2-1.7B-Instruct
explore:
  enabled: false  # so small a model copies the diffs of failed attempts instead of learning from them
