"""Trains a small Transformer to sort digits. It is plain PyTorch, and knows nothing of opscope."""

import torch
from torch import nn
from torch.profiler import record_function
from torch.utils.data import DataLoader, Dataset

DIGITS, LENGTH, WIDTH = 10, 12, 48


class Sequences(Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """Random digits, and the same digits in order."""

    def __len__(self) -> int:
        return 32 * 150

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        digits = torch.randint(DIGITS, (LENGTH,))
        return digits, digits.sort().values


class Sorter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.digits = nn.Embedding(DIGITS, WIDTH)
        self.places = nn.Parameter(torch.randn(LENGTH, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, nhead=4, dim_feedforward=128, dropout=0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, num_layers=2)
        self.choose = nn.Linear(WIDTH, DIGITS)

    def forward(self, digits: torch.Tensor) -> torch.Tensor:
        scores: torch.Tensor = self.choose(self.encoder(self.digits(digits) + self.places))
        return scores


def main() -> None:
    torch.manual_seed(0)
    model = Sorter()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for step, (digits, wanted) in enumerate(DataLoader(Sequences(), batch_size=32), start=1):
        with record_function("forward"):
            scores = model(digits)
            loss = nn.functional.cross_entropy(scores.transpose(1, 2), wanted)
        optimizer.zero_grad()
        with record_function("backward"):
            torch.autograd.backward(loss)
        optimizer.step()
        if step % 30 == 0:
            right = (scores.argmax(-1) == wanted).float().mean().item()
            print(f"step {step:3}  loss {loss.item():.3f}  digits in place {right:.0%}")


if __name__ == "__main__":
    main()
