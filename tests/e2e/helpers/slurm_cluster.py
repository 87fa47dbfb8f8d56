"""The real Slurm: a controller and two nodes, on ports and in a folder of their own."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from engines import free_port
from harness import tool, wait_until

CONFIG = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]} CPUs=2 RealMemory=4000
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[2]} CPUs=2 RealMemory=4000
PartitionName=open Nodes=n1,n2 Default=YES State=UP
PartitionName=closed Nodes=n1,n2 State=DOWN
"""


class SlurmCluster:
    def __init__(self):
        self.folder, self.processes = Path(tempfile.mkdtemp(prefix="slurm")), []
        self.folder.chmod(0o755)
        self.env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "SLURM_CONF": f"{self.folder}/slurm.conf"}
        ports = [free_port() for _ in range(3)]
        (self.folder / "slurm.conf").write_text(CONFIG.format(folder=self.folder, ports=ports))
        (self.folder / "munge.key").touch(0o600)
        (self.folder / "munge.key").write_bytes(os.urandom(128))

    def spawn(self, *command):
        """Slurm's daemons bind to the address of their host's name, so each gets the name localhost."""
        named = ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"]
        with (self.folder / "log").open("a") as log:
            self.processes.append(subprocess.Popen([*named, *command], stdout=log, stderr=log, env=self.env, cwd="/"))

    def start(self):
        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed"}
        self.spawn("munged", "--foreground", *(f"--{name}={self.folder}/munge.{end}" for name, end in files.items()))
        self.wait_for((self.folder / "munge.socket").exists)
        self.spawn("slurmctld", "-D")
        self.wait_for(lambda: "Running as primary controller" in (self.folder / "log").read_text())
        for node in ("n1", "n2"):
            self.spawn("slurmd", "-D", "-N", node)
        self.wait_for(lambda: self.run("sinfo", "--noheader", "--partition=open", "--format=%T %D") == "idle 2")

    def wait_for(self, condition):
        wait_until(lambda: any(process.poll() is not None for process in self.processes) or condition())
        assert all(process.poll() is None for process in self.processes), (self.folder / "log").read_text()

    def run(self, *command):
        return tool(*command, env=self.env).strip()

    def jobs(self, partition):
        return self.run("squeue", "--noheader", "--format=%i", "--partition", partition).split()

    def remove(self):
        try:
            if len(self.processes) == 4:
                self.run("scancel", "--user=root")
                wait_until(lambda: not self.jobs("open,closed"))
        finally:
            for process in reversed(self.processes):
                process.kill()
                process.wait()
            shutil.rmtree(self.folder)
