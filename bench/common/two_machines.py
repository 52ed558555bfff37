"""A drone and a laptop on this machine: two network namespaces, and a cable between them that can fail."""

import os
import subprocess
import time
from pathlib import Path
from typing import Self

_TOOLS = {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
_PORT = "radio"


def may_split() -> bool:
    return not subprocess.run(
        ["unshare", "--net", "--mount", "true"], capture_output=True, check=False
    ).returncode


class Machine:
    """It has its own network and shared memory, and cannot see the other's disk."""

    def __init__(self, disk: Path, address: str, hidden: Path):
        self.disk, self.address = disk, address
        script = 'mount -t tmpfs own /dev/shm && mount -t tmpfs none "$0" && echo && exec cat'
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", script, hidden],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout and self._holder.stdout.readline()
        self.pid = self._holder.pid
        self.inside = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--root", f"--wd={disk}"]

    def run(self, command: str) -> str:
        return subprocess.check_output([*self.inside, *command.split()], env=_TOOLS, text=True)

    def sent_bytes(self) -> int:
        """With all headers, and with what was lost on the way."""
        lines = Path(f"/proc/{self.pid}/net/dev").read_text().splitlines()
        return next(int(line.partition(":")[2].split()[8]) for line in lines if _PORT in line)

    def close(self) -> None:
        self._holder.communicate()


class TwoMachines:
    def __init__(self, folder: Path):
        disks = folder / "drone", folder / "laptop"
        for disk in disks:
            disk.mkdir()
        self.drone, self.laptop = self._both = (
            Machine(disks[0], "10.77.0.1", hidden=disks[1]),
            Machine(disks[1], "10.77.0.2", hidden=disks[0]),
        )
        self.drone.run(f"ip link add {_PORT} type veth peer name {_PORT} netns {self.laptop.pid}")
        for machine in self._both:
            machine.run(f"ip address add {machine.address}/24 dev {_PORT}")
            machine.run(f"ip link set {_PORT} up")
            machine.run("ip link set lo up")
            # At ingress, so that single IP fragments are lost, as on a radio.
            machine.run("nft add table netdev air")
            machine.run(
                f"nft add chain netdev air heard {{ type filter hook ingress device {_PORT} priority 0 ; }}"
            )
        # Linux takes up to a second to call the port running, and Fast DDS looks only once.
        while not all("state UP" in machine.run(f"ip link show {_PORT}") for machine in self._both):
            time.sleep(0.05)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for machine in self._both:
            machine.close()

    def lose(self, percent: int) -> None:
        """Of the packets, each way."""
        chance = "" if percent == 100 else f"numgen random mod 100 < {percent}"
        for machine in self._both:
            machine.run(f"nft flush chain netdev air heard ; add rule netdev air heard {chance} drop")

    def throttle(self, kbit_s: int) -> None:
        self.drone.run(f"tc qdisc replace dev {_PORT} root tbf rate {kbit_s}kbit burst 8kb limit 256mb")

    def carried_bytes(self) -> int:
        return sum(machine.sent_bytes() for machine in self._both)
