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
      replay_capacity: 80000
      lr_decay: {start: 230000}
    warmup: {steps: 10000}
    train: {steps: 350000, checkpoint_every: 50000, validation: {every: 50000}}
    evaluate: {episodes: 30}

  pong_mirrored:
    extends: pong
    env: {variant: mirrored}

  cartpole:
    env: {id: CartPole-v1}
    agent: {algorithm: dqn}
    train: {steps: 60000}
    evaluate: {episodes: 100}

  pendulum:
    env: {id: Pendulum-v1}
    agent: {algorithm: ddpg}
    train: {steps: 20000}
    evaluate: {episodes: 100}

  pendulum_naf: {extends: pendulum, agent: {algorithm: naf}}
  pendulum_d4pg: {extends: pendulum, agent: {algorithm: d4pg}}

  ddpg_preset:                        # the classic settings; set `env` to use them elsewhere
    env: {id: Pendulum-v1, count: 1}
    agent:
      algorithm: ddpg
      network: {hidden: [400, 300], norm: batch}
      actor_lr: 1.0e-4
      critic_lr: 1.0e-3
      tau: 0.001
      replay_capacity: 100000
      batch_size: 64
      updates_per_step: 5
      n_step: 1
      noise: {kind: ou, theta: 0.15, sigma: 0.2}
      saturation_penalty: 0
    train: {steps: 20000}

  naf_preset:
    env: {id: Pendulum-v1, count: 1}
    agent:
      algorithm: naf
      network: {hidden: [200, 200], norm: batch}
      lr: 1.0e-3
      tau: 0.001
      replay_capacity: 100000
      batch_size: 64
      updates_per_step: 5
      n_step: 1
      noise: {kind: ou, theta: 0.15, sigma: 0.2}
      saturation_penalty: 0
    train: {steps: 20000}

  d4pg_preset:
    env: {id: Pendulum-v1, count: 20}
    agent:
      algorithm: d4pg
      atoms: 100
      value_min: -1000                # discounted returns; these bounds suit Pendulum
      value_max: 0
      n_step: 5
      noise: {kind: gaussian, sigma: 0.3}
      batch_size: 128
      actor_lr: 5.0e-4
      critic_lr: 1.0e-3
      tau: 1
      target_every_updates: 350
      saturation_penalty: 0
    warmup: {steps: 5000}
    train: {steps: 60000}

  bench_compact:                      # short runs for comparing speed; too short to learn
    extends: pong
    agent: {lr_decay: {start: 30000}}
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

  bench_ddpg:
    env: {id: Pendulum-v1, count: 1}
    agent:
      algorithm: ddpg
      network: {hidden: [400, 300], norm: none}
      batch_size: 256
      updates_per_step: 1
      n_step: 1
      tau: 0.005
      saturation_penalty: 0
    warmup: {steps: 1000}
    train: {steps: 7000, checkpoint_every: 50000, validation: {episodes: 0}}
    evaluate: {episodes: 2}

arms:                                 # ways to transfer; lr_scale applies to the copied conv layers
  frozen: {copy_through: conv3, lr_scale: 0}
  slow: {copy_through: conv3, lr_scale: 0.1}
