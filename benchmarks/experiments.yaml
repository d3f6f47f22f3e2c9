# Runs for comparing speed, too short to learn. Their settings are ones that the peers have too.
dqn_compact:
  env: {id: ALE/Pong-v5, count: 16, atari: {size: 42, sticky: 0.0}}
  agent:
    algorithm: dqn
    network: {encoder: compact, hidden: [256]}
    batch_size: 128
    updates_per_step: 0.0625
    weight_decay: 0
    epsilon_steps: 2000
    epsilon_hold: 1
    action_gap: 0
    prioritized: {alpha: 0}
  warmup: {steps: 2000}
  train: {steps: 8400}

dqn_nature:
  extends: dqn_compact
  env: {id: ALE/Seaquest-v5, atari: {size: 84}}
  agent:
    network: {encoder: nature, hidden: [512], norm: none}
    dueling: false
    lr: 1.0e-4
    n_step: 1
    batch_size: 32
    updates_per_step: 0.25
  train: {steps: 3600}

dqn_small:
  env: {id: Acrobot-v1, count: 1}
  agent:
    algorithm: dqn
    network: {hidden: [64, 64], norm: none}
    double: false
    dueling: false
    batch_size: 64
    updates_per_step: 1
    n_step: 1
    epsilon_steps: 1000
  warmup: {steps: 1000}
  train: {steps: 5000, compile: true}

ddpg_large:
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
  train: {steps: 2000, compile: true, threads: 2}

ddpg_small:
  extends: ddpg_large
  env: {id: Swimmer-v5}
  agent: {network: {hidden: [64, 64]}, batch_size: 64}
  train: {steps: 3000, threads: 1}

sac_large:
  env: {id: Pendulum-v1, count: 1}
  agent:
    algorithm: sac
    network: {hidden: [256, 256], norm: none}
    batch_size: 256
    updates_per_step: 1
    n_step: 1
    tau: 0.005
  warmup: {steps: 1000}
  train: {steps: 2000, compile: true, threads: 2}

sac_small:
  extends: sac_large
  env: {id: Hopper-v5}
  agent: {network: {hidden: [64, 64]}, batch_size: 64}
  train: {steps: 2200, threads: 1}

ppo_small:
  env: {id: CartPole-v1, count: 8}
  agent:
    algorithm: ppo
    network: {hidden: [64, 64], norm: none}
    rollout_steps: 512
    batch_size: 64
    epochs: 10
  warmup: {steps: 1000}
  train: {steps: 21480, compile: true}

ppo_large:
  extends: ppo_small
  env: {id: Walker2d-v5}
  agent: {network: {hidden: [256, 256]}, batch_size: 256}
  train: {steps: 13288, threads: 2}

a2c:
  env: {id: CartPole-v1, count: 8}
  agent:
    algorithm: a3c
    synchronous: true
    network: {hidden: [64, 64], norm: none}
    optimizer: rmsprop
    rollout_steps: 5
    gae_lambda: 1
  warmup: {steps: 1000}
  train: {steps: 41000, compile: true}
