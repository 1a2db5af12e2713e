"""One small plan in each of the formats that people bring."""

import json

BARE = """\
# Shop

Prices are in cents.

### Task 1: Prices
**Files:**
- Create: `price.py`

- [ ] **Step 1: Write it**
- [ ] **Step 2: Try it**

Run: `python -Sc "import price"`
Expected: PASS

- [ ] **Step 3: Commit**

Run: `git commit -am prices`
Expected: success

## Later work

Never round.

### Task 2: Totals
**Files:**
- Create: `total.py`

**Acceptance criteria:**
- [ ] An empty cart costs 0.
  - Check: `test -e total.py`
- It adds the tax. Check: `grep -q tax total.py`

**Steps:**
- [ ] Write it
"""
SPEC_KIT = """\
# Tasks: Shop

## Phase 1: Setup

- [X] T001 Create the layout
- [ ] T002 [P] Write the notes in notes.md
- [ ] T003 [P] Add shop/config.py

## Phase 2: User Story 1 - Prices (Priority: P1)

**Goal**: a visitor sees prices

### Tests for User Story 1

- [ ] T004 [P] [US1] Test the prices in tests/prices.txt

### Implementation for User Story 1

- [ ] T005 [P] [US1] Create shop/price.py
- [ ] T006 [US1] Show them in shop/page.py (depends on T005, T004)

## Phase 3: User Story 2 - Totals (Priority: P2)

- [ ] T007 [US2] Create shop/total.py

## Phase 4: Polish

- [ ] T008 Tidy up
"""
SPEC = """\
# Shop

### User Story 1 - Prices (Priority: P1)

1. Not a scenario.

**Acceptance Scenarios**:

1. **Given** tea, **When** I look,
   **Then** it costs 3 €

### User Story 2 - Totals (Priority: P2)

**Acceptance Scenarios**:

1. **Given** no item, **Then** the total is 0

### Edge Cases
1. Not one either.
"""
KIRO = """\
# Implementation Plan

- [x] 1. Set up the project
  - _Requirements: 1.1_

- [ ] 2. Prices
  - [-] 2.1 Write `price.py`
    - Keep to cents
    - _Requirements: 1.1–1.2_

  - [ ]* 2.2 Write property tests
    - **Validates: Requirements 1.1**

  - [ ] 2.3 Show the prices
    - _Requirements: 1.2, 2_
"""
REQUIREMENTS = """\
# Requirements Document

### Requirement 1

**User Story:** As a visitor, I want prices.

#### Acceptance Criteria

1. WHEN tea is asked for THEN the shop SHALL say 3 €
2. IF an item is unknown THEN the shop SHALL say so

### Requirement 2: Speed

#### Acceptance Criteria

1. THE page SHALL need no script
"""
_STORIES = [
    {"id": "US-002", "title": "Totals", "acceptanceCriteria": ["It adds up"], "priority": 2, "passes": False},
    {
        "id": "US-001",
        "title": "Prices",
        "description": "As a visitor, I want prices in €.",
        "acceptanceCriteria": ["Tea costs 3", "Typecheck passes"],
        "priority": 1,
        "notes": 'Not this: "passes": false }',
        "passes": False,
    },
]
RALPH = (
    json.dumps({"project": "Shop", "description": "No floats.", "userStories": _STORIES}, indent="\t") + "\n"
)
_TASKS = [
    {"id": 1, "title": "Layout", "status": "done"},
    {"id": 2, "title": "Docs", "priority": "low", "testStrategy": None, "dependencies": [1, 4]},
    {
        "id": 3,
        "title": "Prices",
        "details": "Keep to cents in `price.py`.",
        "testStrategy": "Tea costs 3 €. Check: `test -e made0.txt`",
        "status": "in-progress",
        "dependencies": ["1"],
        "subtasks": [
            {"id": 1, "title": "Look up", "status": "pending", "testStrategy": "An unknown item is refused"},
            {"id": 2, "title": "Haggle", "status": "cancelled", "testStrategy": "It is cheaper"},
        ],
    },
    {"id": 4, "title": "Coupons", "status": "cancelled"},
    {"id": 5, "title": "Taxes", "status": "deferred"},
    {"id": 6, "title": "Tax report", "status": "pending", "dependencies": [5]},
]
TASKMASTER = json.dumps({"master": {"tasks": _TASKS, "metadata": {}}}, indent=2) + "\n"
TO_DOS = """\
---
todos:
  - id: price
    content: "Add prices"
    status: pending
---

# Shop

Prices are in cents.

## Prices
Tea costs 3.

## Totals
Add them up.

An empty cart costs 0.

## How to tell
- `test -e made1.txt` passes
"""
MARKING = {
    "tasks": [
        {"line": 4, "quote": "Add prices", "spans": [[3, 5], [12, 13]], "criteria": []},
        {"line": 15, "quote": "Totals", "spans": [[15, 18]], "criteria": [[18, 18]]},
    ],
    "criteria": [[21, 21]],
    "background": [[1, 2], [6, 10], [20, 20]],
}
