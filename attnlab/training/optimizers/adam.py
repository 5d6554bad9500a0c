"""Adam (Kingma and Ba, 2015): section 5.3 of Vaswani et al. (2017)."""

import optax

from configs.training import OptimConfig


def adam(config: OptimConfig, axis: str | None) -> optax.GradientTransformation:
    return optax.scale_by_adam(config.beta1, config.beta2, config.epsilon)
