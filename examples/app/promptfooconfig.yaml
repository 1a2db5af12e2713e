description: Each support message reaches the right team
prompts: ["{{message}}"]
providers: [file://provider.py]
tests: file://tests.csv  # 80 invented messages, model-labelled
