"""The scorers. To add one, subclass `Grader` in a file of this folder, and list it here."""

BUILT_IN = {  # the name in a config: file and class
    "recall": "hacker:Labels",
    "precision": "hacker:Labels",
    "quality": "hacker:Labels",
    "exact": "text:Exact",
    "contains": "text:Contains",
    "regex": "text:Regex",
    "json_fields": "json_fields:JsonFields",
    "tool_calls": "tool_calls:ToolCalls",
    "assertions": "judged:Assertions",
}
HARD_CHECKS = {"safety_pass": "text:NoCredentials"}
BY_KEY = {"function": "own:Function", "command": "own:ShellCommand", "judge": "judged:Judge"}
