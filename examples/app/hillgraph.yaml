goal: Route a shop's support messages to the right team.
prompt:
  candidate: [app.py:NOTE_PROMPT, route_prompt.yaml]
  app: app.py:graph
  corpus: promptfooconfig.yaml
  holdout: 0.5
models:
  worker: local:HuggingFaceTB/SmolLM2-135M-Instruct  # without this line, the app calls OpenAI with your key
  mutator: {name: "local:HuggingFaceTB/SmolLM2-135M-Instruct", max_tokens: 200, temperature: 0}
max_iterations: 3
