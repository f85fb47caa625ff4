defaults:
  - _self_
  - kernel: null
  - runner: auto
  - device: null # cpu and cuda query the hardware; the emulator models an a100
  - experiment: null
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

variant: null # the kernel's first; `all` sweeps every one
size: {} # one size, in place of all of the kernel's
sizes: null # a list in place of the kernel's
edge_sizes: null
params: {}

cache: cold # or hot
seed: 0
timeout_s: 120 # for each step in a worker
timing:
  samples: null # over all processes; when unset, until the noise is low
  budget_s: 3 # for those samples
  warmup_s: 0.1
  processes: 3 # on a GPU, places in memory
  sustain_s: 0 # cuda: also run back to back for this long
  rounds: 40 # the most times that a verdict measures both sides again; 0 uses the stored samples

ncu:
  points: all # or best, or none
  size: {}
  set: null
  metrics: []
  flags: []
  clock_control: none
  path: null
  timeout_s: 600

audit: null
note: null
all: false # ado audit: try every variant
resume: false # reuse runs whose content has not changed
force: false # judge an iteration although its device, size or kind of time differs

# For studies under experiment/.
audits: []
full_size: false
plot:
  x: null
  y: []
command: []

hydra:
  output_subdir: null
  job:
    chdir: false
