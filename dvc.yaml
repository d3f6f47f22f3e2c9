# The pipeline. It never needs editing: `run` in params.yaml chooses what it builds.
# Stages depend on the resolved settings under models/plan and models/resolve, which hold digests
# of the code and data that they read, so only a change that matters reruns one.
stages:
  plan:
    cmd: rlpipe stage plan
    always_changed: true
    params:
      - params.yaml:
    outs:
      - models/plan

  probe:
    matrix:
      experiment: ${run.experiments}
    cmd: rlpipe stage probe ${item.experiment}
    deps:
      - models/plan/probe/${item.experiment}.json
    outs:
      - models/probe/${item.experiment}/probe.json
      - models/probe/${item.experiment}/extras

  resolve:
    cmd: rlpipe stage resolve
    deps:
      - models/plan/plan.json
      - models/probe
    outs:
      - models/resolve

  warmup:
    matrix:
      experiment: ${run.experiments}
      seed: ${run.seeds}
    cmd: rlpipe stage warmup ${item.experiment} ${item.seed}
    deps:
      - models/resolve/warmup/${item.experiment}/${item.seed}.json
    outs:
      - models/warmup/${item.experiment}/${item.seed}/statistics.safetensors
      - models/warmup/${item.experiment}/${item.seed}/replay
      - models/warmup/${item.experiment}/${item.seed}/extras

  train:
    matrix:
      experiment: ${run.experiments}
      seed: ${run.seeds}
    cmd: rlpipe stage train ${item.experiment} ${item.seed}
    deps:
      - models/resolve/train/${item.experiment}/${item.seed}.json
      - models/warmup/${item.experiment}/${item.seed}/statistics.safetensors
      - models/warmup/${item.experiment}/${item.seed}/replay
    outs:
      - models/train/${item.experiment}/${item.seed}/policy.safetensors
      - models/train/${item.experiment}/${item.seed}/best.safetensors
      - models/train/${item.experiment}/${item.seed}/run.json
      - models/train/${item.experiment}/${item.seed}/progress.csv
      - models/train/${item.experiment}/${item.seed}/extras
    metrics:
      - models/train/${item.experiment}/${item.seed}/metrics.json
    plots:
      - models/train/${item.experiment}/${item.seed}/curve.csv:
          x: env_steps
          y: return
      - models/train/${item.experiment}/${item.seed}/validation.csv:
          x: env_steps
          y: return

  evaluate:
    matrix:
      experiment: ${run.experiments}
      seed: ${run.seeds}
    cmd: rlpipe stage evaluate ${item.experiment} ${item.seed}
    deps:
      - models/resolve/evaluate/${item.experiment}/${item.seed}.json
      - models/train/${item.experiment}/${item.seed}/policy.safetensors
      - models/train/${item.experiment}/${item.seed}/best.safetensors
    outs:
      - models/evaluate/${item.experiment}/${item.seed}/episodes.csv
      - models/evaluate/${item.experiment}/${item.seed}/extras
    metrics:
      - models/evaluate/${item.experiment}/${item.seed}/metrics.json

  transfer:
    matrix:
      source: ${run.transfer.sources}
      target: ${run.transfer.targets}
      arm: ${run.transfer.arms}
      seed: ${run.seeds}
    cmd: rlpipe stage train ${item.source}-${item.target}-${item.arm} ${item.seed}
    deps:
      - models/resolve/train/${item.source}-${item.target}-${item.arm}/${item.seed}.json
      - models/warmup/${item.target}/${item.seed}/statistics.safetensors
      - models/warmup/${item.target}/${item.seed}/replay
      - models/train/${item.source}/${item.seed}/policy.safetensors
    outs:
      - models/train/${item.source}-${item.target}-${item.arm}/${item.seed}/policy.safetensors
      - models/train/${item.source}-${item.target}-${item.arm}/${item.seed}/best.safetensors
      - models/train/${item.source}-${item.target}-${item.arm}/${item.seed}/run.json
      - models/train/${item.source}-${item.target}-${item.arm}/${item.seed}/progress.csv
      - models/train/${item.source}-${item.target}-${item.arm}/${item.seed}/extras
    metrics:
      - models/train/${item.source}-${item.target}-${item.arm}/${item.seed}/metrics.json
    plots:
      - models/train/${item.source}-${item.target}-${item.arm}/${item.seed}/curve.csv:
          x: env_steps
          y: return
      - models/train/${item.source}-${item.target}-${item.arm}/${item.seed}/validation.csv:
          x: env_steps
          y: return

  evaluate_transfer:
    matrix:
      source: ${run.transfer.sources}
      target: ${run.transfer.targets}
      arm: ${run.transfer.arms}
      seed: ${run.seeds}
    cmd: rlpipe stage evaluate ${item.source}-${item.target}-${item.arm} ${item.seed}
    deps:
      - models/resolve/evaluate/${item.source}-${item.target}-${item.arm}/${item.seed}.json
      - models/train/${item.source}-${item.target}-${item.arm}/${item.seed}/policy.safetensors
      - models/train/${item.source}-${item.target}-${item.arm}/${item.seed}/best.safetensors
    outs:
      - models/evaluate/${item.source}-${item.target}-${item.arm}/${item.seed}/episodes.csv
      - models/evaluate/${item.source}-${item.target}-${item.arm}/${item.seed}/extras
    metrics:
      - models/evaluate/${item.source}-${item.target}-${item.arm}/${item.seed}/metrics.json

  report:
    cmd: rlpipe stage report
    always_changed: true
    deps:
      - models/plan/plan.json
      - models/train
      - models/evaluate
    outs:
      - models/report:
          cache: false
          persist: true

  register:
    cmd: rlpipe stage register
    always_changed: true
    deps:
      - models/report/summary.json
