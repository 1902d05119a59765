import json

import pytest

from wakeline.providers.wire.failures import http_failure, stream_failure
from wakeline_journal.records import Fault, Usage


def answered(status, message="No.", /, headers=None, **fields):
    body = json.dumps({"error": {"message": message, **fields}}).encode()
    return http_failure(status, headers or {}, body)


@pytest.mark.parametrize(
    ("statuses", "fault"),
    [
        ([301, 307, 400, 401, 402, 403, 404, 422, 501], Fault.FATAL),
        ([408, 409, 500, 502, 503, 504, 529], Fault.RETRYABLE),
        ([429], Fault.THROTTLED),
        ([413], Fault.OVERFLOW),
    ],
)
def test_the_status_decides_when_nothing_else_does(statuses, fault):
    for status in statuses:
        error = answered(status)
        assert (error.fault, error.status, error.usage) == (fault, status, Usage())


@pytest.mark.parametrize(
    ("message", "window"),
    [
        ("prompt is too long: 213462 tokens > 200000 maximum", 200_000),
        ("input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", 200_000),
        ("Your input exceeds the context window of this model.", None),
        ("This model's maximum context length is 131,072 tokens. You requested 140000", 131_072),
        ("request (3021 tokens) exceeds the available context size (2048 tokens)", 2048),
        ("The input token count (9) exceeds the maximum number of tokens allowed (8).", 8),
        ("Input is too long for requested model.", None),
        ("This model's maximum prompt length is 131072 but the request has 537812", 131_072),
        ("Please reduce the length of the messages or completion.", None),
        (
            "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
            32768,
        ),
        ("The number of tokens to keep is greater than the context length", None),
        ("prompt token count of 70000 exceeds the limit of 64000", 64_000),
        ("invalid params, context window exceeds limit", None),
        ("Your request exceeded model token limit: 262144 (requested: 300000)", 262_144),
        ("Input length 9000 exceeds the maximum allowed input length of 8192 tokens", 8192),
        ("Input length (265330) exceeds model's maximum context length (262144).", 262_144),
        ("The prompt (length 9000) is longer than the maximum model length of 8192.", 8192),
    ],
)
def test_an_overflow_is_recognised_with_its_window(message, window):
    error = answered(400, message)
    assert (error.fault, error.window) == (Fault.OVERFLOW, window)


def test_an_overflow_is_recognised_by_its_code_alone():
    assert answered(400, code="context_length_exceeded").fault is Fault.OVERFLOW


@pytest.mark.parametrize(
    ("status", "message", "fields"),
    [
        (429, "Too many tokens; please reduce the length of the messages", {}),
        (429, "You exceeded your current quota", {"status": "RESOURCE_EXHAUSTED"}),
        (400, "Too many tokens, please wait", {"type": "ThrottlingException"}),
    ],
)
def test_a_throttle_is_no_overflow_whatever_it_says(status, message, fields):
    assert answered(status, message, **fields).fault is Fault.THROTTLED


@pytest.mark.parametrize(
    ("status", "fields"),
    [
        (429, {"type": "insufficient_quota", "code": "credit_balance_exhausted"}),
        (
            429,
            {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
        ),
        (413, {"code": "rate_limit_exceeded"}),
        (429, {"headers": {"x-should-retry": "false"}}),
    ],
)
def test_a_limit_that_no_wait_will_lift_is_fatal(status, fields):
    assert answered(status, **fields).fault is Fault.FATAL


@pytest.mark.parametrize(
    ("status", "message", "code"),
    [
        (400, "messages.3.content.0: The block is bound to a different conversation.", None),
        (400, "messages.1.content.0: Invalid `signature` in `thinking` block", None),
        (400, "`thinking` blocks in the latest assistant message cannot be modified", None),
        (400, "`web_search` tool use with id `srvtoolu_1` was found without a result", None),
        (400, "No.", "invalid_encrypted_content"),
        (404, "Item with id 'rs_1' not found. Items are not persisted.", None),
        (400, "Function call is missing a thought_signature in functionCall parts.", None),
        (400, "The `reasoning_content` in the thinking mode must be passed back to the API.", None),
    ],
)
def test_refused_reasoning_is_told_from_other_refusals(status, message, code):
    assert answered(status, message, code=code).fault is Fault.REASONING


def test_a_bad_thinking_setting_is_not_refused_reasoning():
    assert answered(400, "thinking.budget_tokens: must be at least 1024").fault is Fault.FATAL


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "0.5"}, 0.5),
        ({"retry-after": "7", "retry-after-ms": "6500"}, 6.5),
        (
            {
                "retry-after": "Sun, 06 Nov 1994 08:50:07 GMT",
                "date": "Sun, 06 Nov 1994 08:49:37 GMT",
            },
            30,
        ),
        ({"retry-after": "Sun Nov  6 08:49:37 1994"}, 0),
        *[({"retry-after": text}, None) for text in ("soon", "nan", "inf", "-1", "")],
    ],
)
def test_every_form_of_retry_after_is_read(headers, seconds):
    assert answered(429, headers=headers).retry_after == seconds


def test_a_delay_in_the_body_is_read():
    gemini = [{"error": {"message": "Wait.", "details": [{"retryDelay": "34s"}]}}]
    assert http_failure(429, {}, json.dumps(gemini).encode()).retry_after == 34
    assert answered(429, "Please try again in 250ms.").retry_after == 0.25


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        (b'[{"error": {"message": "Bad key"}}]', "Bad key"),
        (b'{"error": "no such model"}', "no such model"),
        (b'{"object": "error", "message": {"detail": [{"msg": "Extra inputs"}]}}', "Extra inputs"),
        (b'{"detail": "Nothing here"}', "Nothing here"),
        (b"<h1>Upstream \xff down</h1>", "Upstream \ufffd down"),
        (b"[" * 100_000, "[[["),
        (b"", "Bad Gateway"),
    ],
    ids=range(7),
)
def test_the_providers_words_are_shown_whatever_the_shape(body, shown):
    assert shown in str(http_failure(502, {}, body))


@pytest.mark.parametrize(
    ("error", "fault"),
    [
        ({"type": "api_error"}, Fault.RETRYABLE),
        ({"code": "server_error"}, Fault.RETRYABLE),
        ("the backend left", Fault.RETRYABLE),
        ({"type": "rate_limit_error"}, Fault.THROTTLED),
        ({"code": 429}, Fault.THROTTLED),
        ({"code": "invalid_prompt"}, Fault.FATAL),
        ({"code": "tool_use_failed", "status_code": 400}, Fault.RETRYABLE),
        ({"code": "invalid_base64_image"}, Fault.MEDIA),
        ({"type": "invalid_request_error", "code": "context_length_exceeded"}, Fault.OVERFLOW),
        ({"message": "prompt is too long"}, Fault.OVERFLOW),
    ],
)
def test_an_error_inside_a_stream_is_classified_by_its_code(error, fault):
    failure = stream_failure(error)
    assert (failure.fault, failure.usage) == (fault, None)


@pytest.mark.parametrize("code", ["tool_use_failed", "json_validate_failed", "output_parse_failed"])
def test_a_reply_that_the_model_botched_is_retried_and_may_have_been_billed(code):
    error = answered(400, "The model wrote: prompt is too long", code=code)
    assert (error.fault, error.usage) == (Fault.RETRYABLE, None)


@pytest.mark.parametrize(
    ("status", "message", "code"),
    [
        (400, "messages.2.content.1.image.source.base64: image exceeds 5 MB maximum: 9 > 5", None),
        (400, "At least one of the image dimensions exceed max allowed size: 2000 pixels", None),
        (400, "Too much media: 0 document pages + 108 images > 100", None),
        (400, "A maximum of 100 PDF pages may be provided.", None),
        (400, "Could not process image", None),
        (
            400,
            "messages.0.content.0.pdf.source.base64.data: The PDF specified was not valid.",
            None,
        ),
        (400, "No.", "image_parse_error"),
        (400, "No.", "invalid_file"),
        (400, "You uploaded an unsupported image. Ensure the image is below 20 MB", None),
        (400, "Invalid content type. image_url is only supported by certain models.", None),
        (400, "Total number of images exceeds the maximum allowed of 8.", None),
        (400, "Too many images provided.  This model supports up to 5 images", None),
        (400, "messages[1].content must be a string", None),
        (400, "Unable to process input image. Please retry", None),
        (400, "At most 1 image(s) may be provided in one request.", None),
        (400, "qwen3 is not a multimodal model", None),
        (400, "this model does not support image input", None),
        (400, "Model does not support images. Please use a model that does.", None),
        (404, "No endpoints found that support image input", None),
        (413, "The image is too large", None),
        (500, "image input is not supported - hint: you may need to provide the mmproj", None),
        (500, "Failed to load image or audio file", None),
    ],
)
def test_a_refused_attachment_is_told_from_other_refusals(status, message, code):
    assert answered(status, message, code=code).fault is Fault.MEDIA


@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ("Invalid schema for function 'resize_image': 'image' is not a valid type", Fault.FATAL),
        ("This model does not support image_generation tools", Fault.FATAL),
        ("Tool 'file_search' is not supported. It does not support file_search.", Fault.FATAL),
        ("maximum context length is 9 tokens. Reduce the number of images", Fault.OVERFLOW),
    ],
)
def test_a_mere_mention_of_images_drops_no_attachment(message, fault):
    assert answered(400, message).fault is fault
