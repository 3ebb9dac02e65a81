import sys
from importlib import import_module

PARTS = ["sampling", "reward", "gradients", "replay", "compiling", "models", "commands", "steps"]

for part in sys.argv[1:] or PARTS:
    import_module(f"benchmarks.{part}").main()
