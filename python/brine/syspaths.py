"""The default folders."""

from .config import config_dir

ROOT_DIR = "/"
CONFIG_DIR = config_dir()
CACHE_DIR = "/var/cache/brine"
LOGS_DIR = "/var/log/brine"
SRV_ROOT_DIR = "/srv"
BASE_FILE_ROOTS_DIR = "/srv/salt"
BASE_PILLAR_ROOTS_DIR = "/srv/pillar"
