# Four skills with ordinary faults. `hillgraph score skills` shows them.
job: skills
scope:
  - skills/*/SKILL.md
  - skills/*/references/*.md
skills:
  goals:
    - Make each description say what the skill does and when to use it.
    - Move lookup tables to references/, and cut filler.
  protected: [Rules]
models:
  default:
    name: local:HuggingFaceTB/SmolLM2-1.7B-Instruct
    max_tokens: 200
max_iterations: 3
