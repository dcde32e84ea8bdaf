import torch

from forewarn_models.muon import MOMENTUM, Muon


def test_muon_moves_matrices_and_filters_as_pytorchs_moves_matrices():
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in [(8, 16), (8, 40), (8, 4), (16, 4, 3, 3)]]
    ours, theirs = [p.clone() for p in starts], [p.flatten(1).clone() for p in starts]
    optimisers = Muon(ours, 0.1, weight_decay=0.2), torch.optim.Muon(theirs, 0.1, 0.2, momentum=MOMENTUM)
    for _ in range(4):
        for mine, reference in zip(ours, theirs, strict=True):
            mine.grad = torch.randn_like(mine)
            reference.grad = mine.grad.flatten(1).clone()
        for optimiser in optimisers:
            optimiser.step()
    for start, mine, reference in zip(starts, ours, theirs, strict=True):
        assert (mine.flatten(1) - reference).norm() < 0.04 * (start.flatten(1) - reference).norm()
