"""Which limits hold for a case, and the reason for each one that does not."""

import numpy as np

from ensemble_sim.fields.synthetic.family import RandomField
from ensemble_sim.fields.synthetic.gaussian import Gaussian
from ensemble_sim.model.scene import Deployment
from ensemble_sim.radio.propagation import uplink_path_loss
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.schemes.own import OwnScheme
from ensemble_sim.study.cases import Case
from ensemble_sim.study.limits.formulas import LIMITS


def objections(case: Case, deployment: Deployment) -> dict[str, str]:
    """For each limit that the case's scheme might pass, why it might."""
    scheme, found = case.scenario.schemes[case.scheme], {}
    if isinstance(scheme, OwnScheme):
        found = dict.fromkeys(LIMITS[1:], f"{case.scheme} is your own, and may use feedback")
    if not isinstance(case.scenario.field, Gaussian):
        found |= dict.fromkeys(LIMITS[:2], 'the field is not "gaussian"')
        if not case.outline.training_snapshots:
            found["linear"] = 'the field is not "gaussian", and has no training snapshots'
    reason = _of_setting(case, deployment) or _of_scheme(case, deployment)
    return dict.fromkeys(LIMITS, reason) if reason else found


def passes_training_limit(case: Case, is_below: bool) -> str:
    """Why a scheme may pass `linear` where that comes from training snapshots, or else nothing.

    `is_below` says whether its measured error has done so.
    """
    decoder = case.scenario.schemes[case.scheme].decoder
    if isinstance(case.scenario.field, Gaussian):
        return ""
    if getattr(decoder, "kind", "") not in ("wiener", "linear") or getattr(
        decoder, "shrink", False
    ):
        return f"{case.scheme} may have a nonlinear decoder"
    return f"{case.scheme} met snapshots that are easier than the training ones" if is_below else ""


def _of_setting(case: Case, deployment: Deployment) -> str:
    scenario, channel = case.scenario, case.scenario.channel
    noise = deployment.each("noise_variance", scenario.network.sensor_noise_variance)
    reasons = {
        "there are several antennas": channel.antennas > 1,
        "fades can strengthen a signal": channel.fades,
        "estimation errors can strengthen a signal": channel.estimation_error,
        "shadowing can strengthen a signal": channel.shadowing_std_db,
        "the nodes' path losses differ": np.ptp(uplink_path_loss(channel, deployment)),
        "the nodes' sensor noise differs": np.ptp(noise),
        "nodes read afresh in each slot": scenario.network.sensor_noise == "slot" and np.any(noise),
        "a declared gain may exceed the budget": scenario.power.gain == "declared",
        "processes may act on what they see": scenario.processes,
    }
    return next((reason for reason, applies in reasons.items() if applies), "")


def _of_scheme(case: Case, deployment: Deployment) -> str:
    scenario, scheme = case.scenario, case.scenario.schemes[case.scheme]
    field, decoder = scenario.field, scheme.decoder
    is_redrawn = isinstance(field, RandomField) and not field.has_memory and field.hold == 1
    has_memory = not isinstance(decoder, DecoderSettings) or decoder.smooths
    # A scheme of your own is shown the last estimate.
    tracks = (has_memory or isinstance(scheme, OwnScheme)) and case.rounds > 1 and not is_redrawn
    has_own_budgets = (scheme.control or scenario.power.control) != "inversion"
    reasons = {
        "is digital, and takes more slots": scheme.sends == "packets",
        "may draw on other rounds": tracks,
        "follows the nodes' own budgets": has_own_budgets and deployment.power is not None,
    }
    return next((f"{case.scheme} {reason}" for reason, applies in reasons.items() if applies), "")
