goal: Make each function shorter by using Python's built-in functions
scope: ["kit/*.py"]
metric:
  command: python3 size.py
  direction: lower
guard:
  command: python3 -m unittest -q
harness:
  sealed: [size.py, test_kit.py]
max_iterations: 6
models: local:HuggingFaceTB/SmolLM2-1.7B-Instruct
