"""Seeded random graphs, as Python source, and the arguments to call them with."""

import random
from dataclasses import dataclass

import torch
from torch.nn import functional as F

# A and B are tensors of the whole shape. O is anything that broadcasts to it, and N is a number.
UNARY = """A.exp()|A.tanh()|A.sigmoid()|A.relu()|A.abs().sqrt()|A.abs().log()|A.abs().rsqrt()|A.sin()|A.cos()
|A.erf()|A.reciprocal()|A.floor()|A.ceil()|A.round()|-A|A ** 2|A ** 3|A.abs() ** 0.7|F.gelu(A)|F.silu(A)
|F.gelu(A, approximate="tanh")|F.softplus(A)|F.hardswish(A)|F.leaky_relu(A)|F.elu(A)|F.logsigmoid(A)
|F.hardtanh(A)|A.float().exp().to(A.dtype)|A.bfloat16().to(A.dtype)|A.half().to(A.dtype)"""
BINARY = """A + O|A - O|O - A|A * O|O * A|A / O|A + N|A - N|N - A|A * N|A / N|A.clamp(min=N)|A.clamp(max=N)
|torch.maximum(A, B)|torch.minimum(A, B)|torch.add(A, B, alpha=0.3)|torch.lerp(A, B, 0.25)
|torch.lerp(A, B, v.sigmoid())|torch.addcmul(A, B, v, value=0.001)|torch.addcdiv(A, B, v, value=0.001)
|A.clone().addcmul_(B, B, value=0.001)|F.mse_loss(A, B, reduction="none")|torch.where(A > O, A, B)
|torch.where(A == N, B, A)|A.masked_fill(B < 0, -torch.inf)|A * (B >= N)|A / (B > 0).sum()"""
FOLDS = """A.softmax(D)|A.log_softmax(D)|A - A.mean(D, keepdim=True)|A / A.sum(D, keepdim=True)
|A - A.amax(D, keepdim=True)|A * A.amin(D, keepdim=True)|A - A.logsumexp(D, keepdim=True)
|A / A.std(D, keepdim=True)|B + torch.var_mean(A, D, keepdim=True)[1]|F.normalize(A, dim=D)
|F.layer_norm(A, A.shape[-1:], v, b)|F.rms_norm(A, A.shape[-1:], v)
|torch.where(A == A.amax(D, keepdim=True), A, B)"""
PRODUCTS = """F.linear(A, w, b)|A @ w|F.relu(F.linear(A, w, b))|F.silu(F.linear(A, w, b))
|F.gelu(F.linear(A, w, b), approximate="tanh")|F.gelu(F.linear(A, w, b) * N)|A @ B.mT @ A
|F.conv1d(A.mT, torch.stack([w, -w.T, w * v], -1), b, padding=1).mT
|F.conv1d(A.mT, w[:, :3].unsqueeze(1), padding=2, dilation=2, groups=len(w)).mT"""
# U is a unary op, which is computed twice.
TWICE = """torch.where(U(A) == U(A).amax(D, keepdim=True), A, B)|torch.where(U(A) == U(A.mT).mT, A, B)
|torch.where(U(A) >= U(A[..., :1]), A, B)"""
ENDS = """A|A|A.amax(D)|A.amin(D)|A.sum(D)|A.mean(D)|A.max(D).values|A.var(D)|A.logsumexp(D)
|torch.linalg.vector_norm(A, torch.inf, D)|A.amax((-1, -2))"""

NUMBERS = [0.1, 2.3, -2.3, 0.5, 3.0, 1e-3, 1000.0, 131072.0, 1e-6]
FLAVOURS = ["normal", "normal", "wide", "large", "small", "ties", "level", "special"]


def _pick(choose, options):
    return choose.choice(options.replace("\n", "").split("|"))


@dataclass
class Graph:
    source: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    trains: bool
    changes_numbers: bool

    @staticmethod
    def of(seed):
        choose = random.Random(seed)
        names = ["x", "y"]

        def filled(text, a):
            others = ["v", "c", "s", "count", *names]
            words = {"A": a, "B": choose.choice(names), "O": choose.choice(others)}
            words |= {
                "N": choose.choice(["k", f"({choose.choice(NUMBERS)})"]),
                "D": choose.choice(["-1", "-1", "-2"]),
            }
            unary = _pick(choose, UNARY)
            for argument in ("A", "A.mT", "A[..., :1]"):
                text = text.replace(f"U({argument})", f"({unary.replace('A', argument)})")
            return "".join(words.get(letter, letter) for letter in text)

        lines = ["def graph(x, y, v, b, c, w, s, count, k):"]
        for i in range(choose.randint(1, 5)):
            (kind,) = choose.choices([UNARY, BINARY, FOLDS, PRODUCTS, TWICE], [6, 9, 4, 4, 1])
            lines.append(f"    t{i} = {filled(_pick(choose, kind), choose.choice(names[-1:] * 4 + names))}")
            names.append(f"t{i}")
        results = [filled(_pick(choose, ENDS), names[-1])] + choose.sample(names[2:], choose.random() < 0.3)
        lines.append(f"    return [{', '.join(results)}]")
        shape = [choose.choice(extents) for extents in ([2, 3], [5, 16, 24], [3, 10, 32, 37, 64, 100])]
        return Graph(
            "\n".join(lines),
            choose.choice([torch.float32, torch.bfloat16, torch.float16]),
            tuple(shape[choose.randint(0, 1) :]),
            trains=choose.random() < 0.4,
            changes_numbers=choose.random() < 0.4,
        )

    def function(self):
        scope = {"torch": torch, "F": F}
        exec(self.source, scope)
        return scope["graph"]

    def calls(self, seed, device):
        """The arguments of each."""
        choose, generator = random.Random(seed), torch.Generator().manual_seed(seed)
        limits, k = torch.finfo(self.dtype), choose.choice(NUMBERS)

        def tensor(flavour, *shape):
            values = torch.randn(shape, generator=generator, dtype=torch.float64)

            def among(*numbers):
                return torch.tensor(numbers, dtype=torch.float64)[(1000 * values).long() % len(numbers)]

            if flavour == "wide":
                values *= 30
            elif flavour == "large":
                values = values.tanh() * limits.max * choose.choice([1, 0.01])
            elif flavour == "small":
                values *= limits.smallest_normal * choose.choice([1, 30])
            elif flavour == "ties":
                values = among(0.0, 1.0, -k, k, *NUMBERS[:5]).clamp(limits.min, limits.max)
            elif flavour == "level":
                values = values[..., :1].expand(shape) * 1000
            elif flavour == "special":
                values = torch.where(values > 2, among(torch.nan, torch.inf, -torch.inf, 0.0, -0.0), values)
            return values.to(device, self.dtype).contiguous()

        *_, rows, columns = self.shape
        for flavour in FLAVOURS:
            k = choose.choice(NUMBERS) if self.changes_numbers else k
            tensors = [tensor(flavour, *self.shape), tensor(choose.choice([flavour, "normal"]), *self.shape)]
            tensors += [tensor("normal", *shape) for shape in ([columns], [columns], [rows, 1])]
            tensors.append(tensor("normal", columns, columns) / columns**0.5)
            scalars = [
                torch.tensor(x, device=device) for x in (choose.choice(NUMBERS), choose.choice([7, 70000]))
            ]
            yield [each.requires_grad_(self.trains) for each in tensors] + [*scalars, k]
