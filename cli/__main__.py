from hillgraph.cli.main import main

main()
