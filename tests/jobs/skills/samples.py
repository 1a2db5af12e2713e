"""Skills and a program.md that the tests start from."""

GOOD = """\
---
name: deploy
description: Deploy the service to staging with helm. Use when a release is ready for staging.
---

# Deploy

Ship the service to staging, and watch the release until every pod is ready.

## Usage

Run the chart from the root of the repository:

```sh
helm upgrade --install web ./chart
```

Check the result with `kubectl get pods`, and read the events of any pod that restarts.

## Iron Laws

1. Never deploy on a red build.
2. Always keep the previous revision.

## Background

The chart was split from the old monolith, and still carries its labels.
"""
DESCRIPTION = "Deploy the service to staging with helm. Use when a release is ready for staging."
WEAK = GOOD.replace(DESCRIPTION, "Does various things.")

PROGRAM = """\
# Our program

## Goals (by priority)

1. Sharpen triggering,
   above all in short descriptions
2. Cut filler

## Mutable Surface (only these)

- `skills/*/SKILL.md`
- `skills/*/references/*.md` (new ones too, see `docs/`)

## Read-Only

- `lab/**` (the scorer and this file)
- README.md

## Protected Sections

The `## Iron Laws` of a SKILL.md may only grow, as `checks.sh` used to verify.

## Scoring

- Eval definitions: `lab/evals/{skill}.json`
- Scorer: `python3 lab/scorer.py {skill_path}`

## Keep Threshold

Keep if `new_composite >= previous_best_composite`.

## Stop Conditions

- All target skills at composite >= 0.9
- 4 consecutive discards on same skill -> skip that skill
- 30 total consecutive discards -> stop

## Anti-Thrashing Rules

- Same skill mutated 3+ times without improvement: skip for 7 iterations
- If composite hasn't improved in 12 iterations: switch strategy
"""


def named(name, text=GOOD):
    return text.replace("name: deploy", f"name: {name}")
