run:                                  # what `dvc repro` builds
  experiments: [pong, pong_mirrored]
  seeds: [0]
  transfer: {sources: [pong], targets: [pong_mirrored], arms: [frozen, slow]}  # lists may be empty

experiments:                          # the catalogue; `rlpipe run NAME` builds any of them
  pong:
    env: {id: ALE/Pong-v5, count: 16, atari: {size: 42, sticky: 0.0}}
    agent: {algorithm: dqn, lr: 5.0e-4, gamma: 0.99}
    warmup: {steps: 10000}
    train: {steps: 300000, checkpoint_every: 50000}
    evaluate: {episodes: 30}

  pong_mirrored:
    extends: pong
    env: {variant: mirrored}

  cartpole:
    env: {id: CartPole-v1}
    agent: {algorithm: dqn}
    train: {steps: 40000}
    evaluate: {episodes: 100}

arms:                                 # ways to transfer; lr_scale applies to the copied conv layers
  frozen: {copy_through: conv3, lr_scale: 0}
  slow: {copy_through: conv3, lr_scale: 0.1}
