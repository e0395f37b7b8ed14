"""The evidence under group effects, by a bridge from its draws to independent proposals."""

from functools import partial

import numpy as np

from pmlcore.inference.approximation import Approximation
from pmlcore.inference.evidence import MIN_DRAWS, UNKNOWN, Evidence, bridge
from pmlcore.inference.groups.blocks import partition
from pmlcore.inference.groups.independence import GroupProposal, Proposer
from pmlcore.inference.groups.record import drawn_states
from pmlcore.inference.groups.stand_in import StandIn
from pmlcore.inference.independence import Proposal
from pmlcore.inference.result import Result
from pmlcore.model.groups import GroupedModel

STATES_FOR_FITTING = 100


def integrate_groups(model: GroupedModel, result: Result, rng: np.random.Generator) -> Evidence:
    """As in `integrate`, the proposal is fitted to the chains' first halves."""
    (chains, draws), blocks = result.effects[0].shape[:2], partition(model)
    if draws < MIN_DRAWS or len(blocks) > 1:
        return UNKNOWN

    states = partial(drawn_states, model, result)
    early, late = map(np.ravel, np.array_split(np.arange(chains * draws).reshape(chains, -1), 2, 1))
    few = states(early[:: -(-len(early) // STATES_FOR_FITTING)])
    try:
        scales = Approximation.from_points(few[:, blocks[0].scales])
    except np.linalg.LinAlgError:  # The chains have not moved in every direction.
        return UNKNOWN
    stand_in = StandIn.around(model, blocks, few, np.ones(model.state_size))
    proposal = GroupProposal(stand_in, Proposal(scales, heavy=True))
    proposer, batches = (
        Proposer(proposal, rng),
        np.array_split(late, -(-len(late) // proposal.batch)),
    )
    ours = np.concatenate([proposer.log_weights(states(batch)) for batch in batches])
    theirs = np.concatenate([proposer.draw(len(batch))[1] for batch in batches])
    return bridge(ours.reshape(chains, -1), theirs[None])
