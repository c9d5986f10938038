"""Classifies an image with ResNet-50, frozen and compiled by skud: classify.py [IMAGE].

It needs `transformers`, Pillow and, for its own image, matplotlib.
"""

import sys
import timeit

import torch
from PIL import Image, ImageOps
from transformers import AutoModelForImageClassification

import skud

SIDE = 224
MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])  # ImageNet's.

if len(sys.argv) > 1:
    image = Image.open(sys.argv[1])
else:
    from matplotlib import cbook

    image = Image.open(cbook.get_sample_data("grace_hopper.jpg"))
square = ImageOps.fit(ImageOps.exif_transpose(image).convert("RGB"), (SIDE, SIDE))
pixels = torch.frombuffer(bytearray(square.tobytes()), dtype=torch.uint8).view(1, SIDE, SIDE, 3)
x = ((pixels / 255 - MEAN) / DEVIATION).permute(0, 3, 1, 2)

model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50").eval()
compiled = torch.compile(model, backend="skud", options={"freezing": True, "skud.contract": "winograd=true"})
with torch.no_grad():
    compiled(x)  # On default kernels.
    skud.wait()
    eager, ours = model(x).logits[0], compiled(x).logits[0]
    print(f"eager: {1000 * min(timeit.repeat(lambda: model(x), number=1)):.1f} ms")
    print(f"skud: {1000 * min(timeit.repeat(lambda: compiled(x), number=1)):.1f} ms")

for chance, label in zip(*ours.softmax(0).topk(3), strict=True):
    print(f"{chance:4.0%}  {model.config.id2label[int(label)]}")
if not torch.allclose(ours, eager, atol=1e-3):
    sys.exit(f"Eager's logits differ by up to {(ours - eager).abs().max()}.")
print("The same result as eager.")
