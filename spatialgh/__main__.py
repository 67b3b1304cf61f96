from spatialgh.cli import main

main()
