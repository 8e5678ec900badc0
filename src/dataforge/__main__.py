from dataforge.cli.app import main

main()
