from distill_depth.cli import main

main()
