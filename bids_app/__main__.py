import sys

from f2s_bids_app.cli import console

if __name__ == "__main__":
    sys.exit(console())
