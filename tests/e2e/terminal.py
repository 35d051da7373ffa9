"""Runs a program on a pseudo-terminal of its own."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import termios


class Terminal:
    def __init__(self, *command, columns=100, env=None, cwd=None):
        self.fd, far_end = pty.openpty()
        fcntl.ioctl(far_end, termios.TIOCSWINSZ, struct.pack("HHHH", 40, columns, 0, 0))
        inherited = {key: value for key, value in os.environ.items() if key not in ("NO_COLOR", "COLUMNS")}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            stdin=far_end,
            stdout=far_end,
            stderr=far_end,
            cwd=cwd,
            env={**inherited, "TERM": "xterm", **(env or {})},
        )
        os.close(far_end)
        self.seen = b""

    def read_until(self, text=None):
        """With no text, reads until the program has ended. Gives all that has been shown."""
        while text is None or text.encode() not in self.seen:
            assert select.select([self.fd], [], [], 120)[0], self.seen
            try:
                self.seen += os.read(self.fd, 65536)
            except OSError:
                assert text is None, self.seen
                os.close(self.fd)
                self.process.wait()
                break
        return self.seen.decode(errors="replace")

    def type(self, text):
        os.write(self.fd, text.encode())
