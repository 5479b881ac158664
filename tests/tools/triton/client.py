"""Talks to Triton with tritonclient, in that package's own environment.

python client.py PROTOCOL ADDRESS < requests > answers, both pickled. Arrays travel as .npy bytes,
since the two sides' NumPy releases differ. All the requests are sent at once.
"""

import io
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np


def pack(arrays):
    def npy(array):
        file = io.BytesIO()
        np.save(file, array)
        return file.getvalue()

    return {name: npy(array) for name, array in arrays.items()}


def unpack(arrays):
    return {name: np.load(io.BytesIO(data)) for name, data in arrays.items()}


def ask(protocol, address, model, arrays):
    """The outputs, or the error's text."""
    from tritonclient import grpc, http, utils

    api = {"grpc": grpc, "http": http}[protocol]
    inputs = [
        api.InferInput(name, x.shape, utils.np_to_triton_dtype(x.dtype)).set_data_from_numpy(x)
        for name, x in unpack(arrays).items()
    ]
    with api.InferenceServerClient(address) as client:
        try:
            result = client.infer(model, inputs)
        except utils.InferenceServerException as error:
            return str(error)
    response = result.get_response(as_json=True) if api is grpc else result.get_response()
    return pack({out["name"]: result.as_numpy(out["name"]) for out in response["outputs"]})


if __name__ == "__main__":
    requests = pickle.load(sys.stdin.buffer)
    with ThreadPoolExecutor(len(requests)) as pool:
        answers = pool.map(lambda request: ask(*sys.argv[1:], *request), requests)
        pickle.dump(list(answers), sys.stdout.buffer)
