"""POST /v1/audio/speech."""

from typing import Annotated, Literal

from fastapi import Response
from pydantic import ConfigDict, Field

from app.engines.specialists import AudioFormat, Utterance
from app.routers.bodies import json_router
from app.routers.openai.schema import CompatibleBody, openai_statuses
from app.routers.replies import timing
from app.routers.schema import Compatible
from app.routers.services import Models
from app.tasks.media import MAX_SPOKEN_CHARACTERS, speak, voice_for

router = json_router("openai")

_MEDIA_TYPES = {"mp3": "audio/mpeg", "opus": "audio/ogg", "flac": "audio/flac", "wav": "audio/wav", "pcm": "audio/pcm"}
_OPENAI_VOICES = frozenset(
    {"alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin", "nova", "onyx", "sage", "shimmer", "verse"}
)

Name = Annotated[str, Field(max_length=200)]


class VoiceId(Compatible):
    id: Name


class SpeechBody(CompatibleBody):
    model_config = ConfigDict(json_schema_extra={"examples": [{"input": "The train leaves at nine."}]})

    input: str = Field(description=f"Up to {MAX_SPOKEN_CHARACTERS:,} characters.")
    voice: Name | VoiceId | None = Field(None, description="One of the model's. OpenAI's names mean its default.")
    instructions: str | None = Field(None, max_length=1000, description="For OmniVoice: 'female, low pitch'.")
    response_format: AudioFormat = Field("mp3", description="All are mono at 24 kHz; pcm is 16-bit little-endian.")
    speed: float = Field(1.0, ge=0.25, le=4.0)
    stream_format: Literal["audio"] = "audio"
    language: Name | None = Field(None, description="A BCP 47 tag. Without `model`, it chooses a voice that has it.")


@router.post(
    "/v1/audio/speech",
    response_class=Response,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
async def speech(body: SpeechBody, manager: Models) -> Response:
    """The whole audio file, once it is made."""
    chosen = await voice_for(manager, body.language) if body.language and body.model is None else None
    model = chosen or manager.find(body.model, "speech")
    voice = body.voice.id if isinstance(body.voice, VoiceId) else body.voice
    if voice in _OPENAI_VOICES and voice not in (await model.loaded_plan("speech")).card.voices:
        voice = None
    utterance = Utterance(body.input, body.response_format, body.language, voice, body.instructions, body.speed)
    with openai_statuses():
        outcome = await speak(model, utterance)
    return Response(outcome.value.data, headers=timing(outcome.cost), media_type=_MEDIA_TYPES[body.response_format])
