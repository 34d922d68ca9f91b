from ulmus.cli import main

main()
