run:                                  # what `dvc repro` builds
  experiments: [pong, pong_mirrored]
  seeds: [0]
  transfer: {sources: [pong], targets: [pong_mirrored], arms: [frozen, slow]}  # lists may be empty

experiments:                          # the catalogue; `rlpipe run NAME` builds any of them
  pong:
    env: {id: ALE/Pong-v5, count: 16, atari: {size: 42, sticky: 0.0}}
    agent:
      algorithm: dqn
      gamma: 0.99
      action_gap: 0.5
      epsilon_steps: 70000
      epsilon_hold: 1
      replay_capacity: 160000
    warmup: {steps: 5000}
    train: {steps: 400000, validation: {every: 20000, episodes: 2}}
    evaluate: {episodes: 30}

  pong_mirrored:
    extends: pong
    env: {variant: mirrored}

  pong_quick:                         # half the steps, but many seeds stall far below +18
    extends: pong
    agent: {gamma: 0.98, action_gap: 0.8, weight_decay: 0, epsilon_steps: 20000}
    train: {steps: 200000}

  pong_sticky:
    extends: pong_quick
    env: {atari: {sticky: 0.25}}
    train: {steps: 1000000, validation: {every: 100000, episodes: 4}}

  pong_short:                         # the targets of the transfer studies in docs/benchmarks.md
    extends: pong_quick
    agent:
      network: {encoder: compact}
      lr: 1.0e-3
      action_gap: 0
      replay_capacity: 80000
      lr_decay: {start: 70000}
    warmup: {steps: 10000}
    train: {steps: 100000, checkpoint_every: 50000, validation: {every: 10000}}
    evaluate: {episodes: 6, threshold: 15}

  pong_short_mirrored: {extends: pong_short, env: {variant: mirrored}, evaluate: {threshold: 0}}

  pong_bc:                            # first: rlpipe record pong demos/pong --epsilon 0.02
    env: {id: ALE/Pong-v5, count: 16, atari: {size: 42, sticky: 0.0}}
    agent: {algorithm: bc, network: {encoder: compact}, dataset: demos/pong, gamma: 0.98}
    train: {steps: 400000, validation: {every: 200000}}

  pong_ppo:
    env: {id: ALE/Pong-v5, count: 16, atari: {size: 42, sticky: 0.0}}
    agent:
      algorithm: ppo
      network: {encoder: compact}
      rollout_steps: 64
      epochs: 3
      gamma: 0.98
      gae_lambda: 0.9
    train: {steps: 1200000}

  pong_a3c:
    env: {id: ALE/Pong-v5, count: 16, atari: {size: 42, sticky: 0.0}}
    agent: {algorithm: a3c, network: {encoder: compact}, workers: 2, lstm: 256, gamma: 0.98}
    train: {steps: 1500000}

  breakout:                           # this and `freeway` keep DQN's defaults for Atari
    env: {id: ALE/Breakout-v5, atari: {size: 42, sticky: 0.0}}
    agent: {algorithm: dqn}
    train: {steps: 450000, validation: {episodes: 0}}
    evaluate: {epsilon: 0.001}        # a greedy policy may never serve the next ball

  freeway: {extends: breakout, env: {id: ALE/Freeway-v5}, train: {steps: 140000}}

  cartpole:
    env: {id: CartPole-v1}
    agent: {algorithm: dqn}
    train: {steps: 60000}
    evaluate: {episodes: 100}

  cartpole_a3c: {extends: cartpole, agent: {algorithm: a3c}, train: {steps: 200000}}
  cartpole_ppo: {extends: cartpole, agent: {algorithm: ppo}}

  cartpole_slow: {extends: cartpole, agent: {lr: 1.0e-6}}   # learns nothing; see `sweeps`

  pendulum:
    env: {id: Pendulum-v1}
    agent: {algorithm: ddpg}
    train: {steps: 20000}
    evaluate: {episodes: 100}

  pendulum_naf: {extends: pendulum, agent: {algorithm: naf}}
  pendulum_d4pg: {extends: pendulum, agent: {algorithm: d4pg}}
  pendulum_sac: {extends: pendulum, agent: {algorithm: sac}, train: {steps: 10000}}

  mountain_car:                       # the reward is sparse, so exploration must be bold and slow
    env: {id: MountainCarContinuous-v0}
    agent: {algorithm: ddpg, noise: {kind: ou, sigma: 0.5}}
    train: {steps: 60000}
    evaluate: {episodes: 100}

  reacher:                            # this and the cheetahs need the extra `mujoco`
    env: {id: Reacher-v5}
    agent: {algorithm: ddpg}
    train: {steps: 100000}
    evaluate: {episodes: 100}

  reacher_naf: {extends: reacher, agent: {algorithm: naf}}
  reacher_d4pg: {extends: reacher, agent: {algorithm: d4pg}}

  cheetah:
    env: {id: HalfCheetah-v5}
    agent: {algorithm: ddpg, n_step: 1}
    warmup: {steps: 10000}
    train: {steps: 300000}
    evaluate: {episodes: 100}

  breakout_large:                     # this and the next suit a GPU with 16 cores or more
    env: {id: ALE/Breakout-v5, count: 64}
    agent: {algorithm: dqn, gamma: 0.99, lr: 2.5e-4, batch_size: 256, replay_capacity: 1000000}
    warmup: {steps: 50000}
    train: {steps: 10000000, checkpoint_every: 500000}
    evaluate: {epsilon: 0.001}

  cheetah_large:
    env: {id: HalfCheetah-v5, count: 16}
    agent: {algorithm: sac, network: {hidden: [512, 512]}, batch_size: 1024, n_step: 1}
    warmup: {steps: 10000}
    train: {steps: 2000000}

  unity_reacher:                      # Udacity's builds; first `rlpipe unity`, and set `build`
    env:
      id: unity
      unity: {build: builds/Reacher_Linux/Reacher.x86_64, client: unityagents}
    agent:
      algorithm: d4pg
      atoms: 100
      value_min: 0                    # a step pays at most 0.04
      value_max: 4
      n_step: 5
      noise: {kind: gaussian, sigma: 0.3}
      batch_size: 128
      updates_per_step: 0.05
      actor_lr: 5.0e-4
      critic_lr: 1.0e-3
    warmup: {steps: 5000}
    train: {steps: 3000000}           # 150 scene episodes of 20 agents
    evaluate: {episodes: 100, threshold: 30}

  unity_banana:
    env:
      id: unity
      unity: {build: builds/Banana_Linux/Banana.x86_64, client: unityagents}
    agent: {algorithm: dqn, double: true}
    train: {steps: 300000, validation: {episodes: 3}}
    evaluate: {episodes: 100, threshold: 13}

  a3c_preset:                         # the classic settings, with one environment per worker
    env: {id: ALE/Pong-v5, count: 4}
    agent:
      algorithm: a3c
      network: {norm: none}
      lstm: 256
      optimizer: rmsprop
      lr: 7.0e-4
      rmsprop_epsilon: 0.1
      lr_decay: {start: 0, end: 5000000}
      gae_lambda: 1
      value_weight: 0.25
      max_grad_norm: 40
      sum_steps: true
    train: {steps: 10000000}

  breakout_preset:                    # the classic settings
    env: {id: ALE/Breakout-v5, atari: {size: 80, sticky: 0.0}}
    agent:
      algorithm: dqn
      network: {norm: none, normalize: false, init_gain: 1.414}
      optimizer: rmsprop
      lr: 2.5e-4
      lr_decay: {scale: 1}
      rmsprop_decay: 0.95
      optimizer_epsilon: 0.01
      dueling: false
      n_step: 1
      epsilon_end: 0.1
      epsilon_steps: 1000000
      epsilon_hold: 1
      gamma: 0.99
      action_gap: 0
      prioritized: {alpha: 0}
      replay_capacity: 500000
      batch_size: 32
      updates_per_step: 0.25
      target_every: 10000
    warmup: {steps: 50000}
    train: {steps: 10000000}

  breakout_raw_preset:                # unclipped rewards
    extends: breakout_preset
    agent: {transformed_bellman: true, consistency_weight: 1, double: true}

  breakout_soft_preset:
    extends: breakout_preset
    agent: {network: {norm: batch}, tau: 0.01, target_every: 1}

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

arms:                                 # ways to transfer; lr_scale applies to the copied conv layers
  frozen: {copy_through: conv3, lr_scale: 0}
  slow: {copy_through: conv3, lr_scale: 0.1}
  full: {copy_through: conv3}
  imitate:                            # from `bc` to DQN
    copy_through: all
    lr_scale: 0
    head_scale: 0.2
    agent: {epsilon_start: 0.02, lr: 1.0e-4, action_gap: 0.95}

sweeps:                               # `rlpipe sweep NAME` searches one; it needs the extra `sweep`
  cartpole_lr:
    experiment: cartpole_slow
    space:
      agent.lr: {low: 1.0e-6, high: 1.0e-1, log: true}
    trials: 10
