run:                                  # what `dvc repro` builds
  experiments: [pong, pong_mirrored]
  seeds: [0]
  transfer: {sources: [pong], targets: [pong_mirrored], arms: [frozen, slow]}  # lists may be empty

experiments:                          # the catalogue; `rlpipe run NAME` builds any of them
  pong:
    env: {id: ALE/Pong-v5, count: 16, atari: {size: 42, sticky: 0.0}}
    agent:
      algorithm: dqn
      lr: 1.0e-3
      gamma: 0.98
      n_step: 5
      target_every: 1000
      epsilon_steps: 40000
    warmup: {steps: 10000}
    train: {steps: 250000, checkpoint_every: 50000}
    evaluate: {episodes: 30}

  pong_mirrored:
    extends: pong
    env: {variant: mirrored}

  cartpole:
    env: {id: CartPole-v1}
    agent: {algorithm: dqn}
    train: {steps: 60000}
    evaluate: {episodes: 100}

  bench_compact:                      # short runs for comparing speed; too short to learn
    extends: pong
    train: {steps: 60000, validation: {episodes: 0}}
    evaluate: {episodes: 2}

  bench_nature:
    env: {id: ALE/Pong-v5, count: 16, atari: {size: 84, sticky: 0.0}}
    agent:
      algorithm: dqn
      network: {encoder: nature, norm: none}
      dueling: false
      lr: 1.0e-4
      n_step: 1
      batch_size: 32
      updates_per_step: 0.25
    warmup: {steps: 2000}
    train: {steps: 10000, checkpoint_every: 50000, validation: {episodes: 0}}
    evaluate: {episodes: 2}

arms:                                 # ways to transfer; lr_scale applies to the copied conv layers
  frozen: {copy_through: conv3, lr_scale: 0}
  slow: {copy_through: conv3, lr_scale: 0.1}
