---
rdmakit_memlock: unlimited
rdmakit_memlock_exempt: []
rdmakit_memlock_units: []
