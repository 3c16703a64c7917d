"""`python -m tilecode_rl` is the tilecode-rl command."""

from tilecode_rl.cli.main import main

if __name__ == "__main__":
    main()
