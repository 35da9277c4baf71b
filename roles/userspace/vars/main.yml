---
__rdmakit_environment: {DEBIAN_FRONTEND: noninteractive}

# Neither the apt module nor the dnf module can reinstall a package.
__rdmakit_commands:
  debian:
    refresh: [apt-get, update]
    reinstall:
      - apt-get
      - install
      - --reinstall
      - --yes
      - --no-remove
      - --no-install-recommends
      - --option=DPkg::Lock::Timeout=60
      - --option=Dpkg::Options::=--force-confmiss
      - --option=Dpkg::Options::=--force-confold
  el:
    refresh: [dnf, makecache, --refresh]
    reinstall: [dnf, reinstall, --assumeyes]
