from quantboost.cli.main import main

main()
