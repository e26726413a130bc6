"""Put regard's attention into a PyTorch model of your own, train it, and load the result into plain torch.

Usage: python run.py [FOLDER]. Needs regard[train].
"""

import sys
from pathlib import Path

import torch
from torch.testing import assert_close

from regard.nn import compat

DIGITS, LENGTH, WIDTH = 10, 8, 32


class Reverser(torch.nn.Module):
    """Plain torch. It learns to write a row of digits backwards, which takes attention."""

    def __init__(self):
        super().__init__()
        self.digits = torch.nn.Embedding(DIGITS, WIDTH)
        self.positions = torch.nn.Parameter(torch.randn(LENGTH, WIDTH))
        self.layer = torch.nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, batch_first=True)
        self.output = torch.nn.Linear(WIDTH, DIGITS)

    def forward(self, rows):
        return self.output(self.layer(self.digits(rows) + self.positions))


out = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
out.mkdir(parents=True, exist_ok=True)
torch.manual_seed(0)
model, unseen = Reverser().eval(), torch.randint(DIGITS, (200, LENGTH))

before = model(unseen)
report = compat.swap_attention(model)  # the only line that is regard's
assert_close(model(unseen), before)
print("On regard's attention, with the same output:", *report.modules)

optimizer = torch.optim.Adam(model.train().parameters(), lr=0.01)
for _ in range(100):
    rows = torch.randint(DIGITS, (32, LENGTH))
    torch.nn.functional.cross_entropy(model(rows).mT, rows.flip(1)).backward()
    optimizer.step()
    optimizer.zero_grad()
torch.save(model.state_dict(), out / "reverser.pt")

plain = Reverser().eval()
plain.load_state_dict(torch.load(out / "reverser.pt"))
written = plain(unseen).argmax(-1)
print("Trained, and loaded into plain torch:", unseen[0].tolist(), "->", written[0].tolist())
print(f"New rows that it reverses: {(written == unseen.flip(1)).all(1).float().mean():.0%}")
