"""Runs a tuned kernel on PyTorch's tensors and stream: pytorch.py PATH/TO/libskud.so"""

import ctypes
import json
import sys

import torch

skud = ctypes.CDLL(sys.argv[1])
skud.skud_last_error.restype = skud.skud_plan_json.restype = ctypes.c_char_p


def check(code: int) -> None:
    if code != 0:
        raise RuntimeError(skud.skud_last_error().decode())


# skud plans for the current GPU, so make the tensors first.
images = torch.randint(256, (64, 224, 224, 3), dtype=torch.uint8)
images = images.cuda() if torch.cuda.is_available() else images
planes = images.new_empty(64, 3, 224, 224)

client, plan = ctypes.c_void_p(), ctypes.c_void_p()
check(skud.skud_connect(None, ctypes.byref(client)))
check(skud.skud_plan(client, b"permute u8:64x224x224x3 dims=0,3,1,2", ctypes.byref(plan)))
print("The winner is", json.loads(skud.skud_plan_json(plan))["variant"])

# On the CPU there is no stream, and the kernel runs on PyTorch's own threads.
pointers = (ctypes.c_void_p * 2)(images.data_ptr(), planes.data_ptr())
stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream if images.is_cuda else None)
check(skud.skud_launch(plan, pointers, ctypes.c_size_t(2), stream))
assert torch.equal(planes, images.permute(0, 3, 1, 2))
print("The result is right.")

skud.skud_plan_free(plan)
skud.skud_disconnect(client)
