"""A program that runs a throwaway node until its own input ends, as it does when the test's process dies.

Its arguments are the folder to remove afterwards, and then the node's command.
"""

import os
import shutil
import subprocess
import sys
import threading


def main(folder: str, *command: str) -> None:
    try:
        node = subprocess.Popen(command, stdin=subprocess.DEVNULL)

        def kill_when_told() -> None:
            os.read(0, 1)
            node.kill()

        threading.Thread(target=kill_when_told, daemon=True).start()
        node.wait()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
