from afield._cli.main import main

main()
