"""Made-up device files, and answers of nvidia-smi."""

# Takes the first GPU's compute capability, and the driver's CUDA version.
SMI = """#!/bin/sh
case $* in
--id=0*compute_cap*) echo {0} ;;
--id=*compute_cap*) echo 7.5 ;;
--query) echo 'CUDA Version                              : {1}' ;;
esac
"""


def with_devices(folder, devices):
    """A wrapper, whose command has a /dev of its own. The devices are copies of /dev/null."""
    lines = [f"mount -t tmpfs -o mode=755 dev {folder}/dev", f"cd {folder}/dev", "mkdir dri pts shm"]
    lines += ["cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/ptmx /dev/fd ."]
    lines += [*(f"cp -a null {name}" for name in devices), "mount --rbind /dev/pts pts", "mount --rbind . /dev", "cd /"]
    (folder / "dev").mkdir()
    return ["unshare", "--mount", "sh", "-ec", "; ".join(lines) + '; exec "$@"', "sh"]
