from shotfit.cli import main

main()
