# Build plan.md to contract.md. Every criterion has a check, so no reviewer is needed.
contract:
  plan: plan.md
  test: python3 -m unittest
models:
  mutator: local:HuggingFaceTB/SmolLM2-1.7B-Instruct
