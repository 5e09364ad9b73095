"""`python -m lulc_explorer`, for when the `lulc` script is not on the PATH."""

from lulc_explorer.cli import main

if __name__ == "__main__":
    main()
