"""Published targeted success rates, in percent.

All are on the 1,000 NIPS 2017 images at 299 px with epsilon 16/255, and their VGG is vgg16_bn.
"""

SOURCES = (
    "Published figures are on all 1,000 NIPS 2017 images, with vgg16_bn as the VGG: dtmi from Zhao "
    "et al. 2021, who normalise the gradient for ce only; dtmi and dtmi-su at 200 steps from Zeng "
    "et al. 2025, who do not name their loss; tmi-odi from the logs of Byun et al. 2023."
)

_NETWORKS = ("resnet50", "densenet121", "vgg16_bn", "inception_v3")
# By method and surrogate, then by step: the rates on the other networks, in the order above.
_RATES = {
    ("dtmi ce", "resnet50"): {
        20: (26.9, 17.3, 2.4),
        100: (39.4, 27.3, 3.8),
        300: (42.6, 30.4, 4.1),
    },
    ("dtmi ce", "densenet121"): {
        20: (13.1, 7.7, 1.9),
        100: (17.3, 10.8, 3.3),
        300: (19.4, 10.9, 3.5),
    },
    ("dtmi ce", "vgg16_bn"): {20: (0.7, 0.5, 0.0), 100: (0.4, 0.3, 0.1), 300: (0.6, 0.1, 0.0)},
    ("dtmi ce", "inception_v3"): {20: (0.6, 0.8, 0.7), 100: (2.1, 2.5, 1.6), 300: (2.4, 2.9, 2.0)},
    ("dtmi logit", "resnet50"): {
        20: (29.3, 24.0, 3.0),
        100: (63.3, 55.7, 7.2),
        200: (70.0, 61.9, 9.1),
        300: (72.5, 62.7, 9.4),
    },
    ("dtmi logit", "densenet121"): {
        20: (17.2, 13.5, 2.7),
        100: (39.7, 35.3, 6.9),
        200: (42.6, 36.3, 7.4),
        300: (43.7, 38.7, 7.6),
    },
    ("dtmi logit", "vgg16_bn"): {
        20: (3.3, 3.6, 0.2),
        100: (8.7, 11.7, 0.7),
        300: (11.2, 13.2, 0.9),
    },
    ("dtmi logit", "inception_v3"): {
        20: (0.8, 1.2, 0.7),
        100: (1.6, 2.8, 2.2),
        300: (2.9, 5.3, 3.7),
    },
    ("dtmi-su logit", "resnet50"): {200: (72.5, 63.9, 11.1)},
    ("dtmi-su logit", "densenet121"): {200: (49.2, 42.3, 10.0)},
    ("tmi-odi logit", "resnet50"): {100: (68.5, 54.0, 40.0), 300: (87.0, 78.3, 65.9)},
}


def published_rate(method: str, surrogate: str, victim: str, step: int | str) -> float | None:
    surrogate, victim = ("vgg16_bn" if name == "vgg16" else name for name in (surrogate, victim))
    by_step = _RATES.get((method, surrogate), {})
    if not isinstance(step, int) or step not in by_step:
        return None
    victims = [network for network in _NETWORKS if network != surrogate]
    return dict(zip(victims, by_step[step], strict=True)).get(victim)
