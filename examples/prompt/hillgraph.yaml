goal: Route a shop's support messages to the right team.
prompt:
  candidate: router.yaml
  corpus: cases.csv  # 100 invented messages, model-labelled
  holdout: 0.5
  max_examples: 5
models:
  default: local:HuggingFaceTB/SmolLM2-135M-Instruct
  worker: {name: "local:HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens: 8}
  mutator: {name: "local:HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens: 200, temperature: 0}
max_iterations: 4
