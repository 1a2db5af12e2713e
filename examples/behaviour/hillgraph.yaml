# A skill that looks right, and does too little. `hillgraph score --behaviour skills` shows it.
job: skills
skills:
  behaviour: true
  skill: support-reply
models:
  default:
    name: local:HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 250
  worker:
    name: local:HuggingFaceTB/SmolLM2-360M-Instruct
    max_tokens: 30
max_iterations: 5
