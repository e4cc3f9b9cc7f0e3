"""Object detectors from Hugging Face, which the `detect` extra makes available."""

from typing import Any

import numpy as np

from dan_jax.errors import InputError

_LEAST_SCORE = 0.1  # Weak boxes carry tracks through occlusion, and the tracker drops those that are false.


class HuggingFaceDetector:
    """From an RGB frame to boxes, scores and class names. It runs no code from the model's files."""

    def __init__(self, name: str) -> None:
        try:
            import torch
            import transformers
        except ImportError:
            raise InputError("a detector by name needs the detect extra: pip install 'dan-jax[detect]'") from None
        transformers.logging.set_verbosity_error()
        try:
            self._processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            model = transformers.AutoModelForObjectDetection.from_pretrained(
                name, use_safetensors=True, trust_remote_code=False
            )
        except Exception as error:  # The hub passes on its HTTP client's errors, and each model its own.
            cause = str(error).strip().partition("\n")[0][:200]
            raise InputError(
                f"the detector {name} cannot be loaded ({cause}); give the name of an object detection model "
                "on Hugging Face, such as facebook/detr-resnet-50, or a folder that holds one"
            ) from None
        self._model = model.to("cuda" if torch.cuda.is_available() else "cpu").eval()
        self.class_names = list(model.config.id2label.values())

    def __call__(self, image: np.ndarray) -> dict[str, Any]:
        import torch

        with torch.inference_mode():
            inputs = self._processor(images=np.array(image), return_tensors="pt", input_data_format="channels_last")
            outputs = self._model(**inputs.to(self._model.device))
            [found] = self._processor.post_process_object_detection(
                outputs, threshold=_LEAST_SCORE, target_sizes=[image.shape[:2]]
            )
        return found | {"labels": [self._model.config.id2label[number] for number in found["labels"].tolist()]}
