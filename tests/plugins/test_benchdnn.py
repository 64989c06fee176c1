"""benchdnn's descriptors."""

import io

import pytest


@pytest.mark.parametrize(
    ("descriptor", "text"),
    [
        ("ic4oc6iw9kw3", "x=2x4x9 w=6x4x3"),
        ('mb1_ic4oc6_ih9kh3ph1_n"net:layer*4"', "x=1x4x9x9 w=6x4x3x3 padding=1"),
        ("IC4OC6IH9KH3nlayer", "x=2x4x9x9 w=6x4x3x3"),
        ("ic4oc6id5kd2", "x=2x4x5x5x5 w=6x4x2x2x2"),
        ("ic4oc6id5ih6iw7kd1kh2kw3", "x=2x4x5x6x7 w=6x4x1x2x3"),
        ("g2ic4oc6ih9iw8kh3kw2sh2", "x=2x4x9x8 w=6x2x3x2 stride=2x1 groups=2"),
        ("ic4oc6ih9kh3dh1", "x=2x4x9x9 w=6x4x3x3 dilation=2"),
        # The end padding follows from the output's size; so does a missing begin, rounded to zero.
        ("ic4oc6ih20oh10kh7sh2ph3", "x=2x4x20x20 w=6x4x7x7 stride=2 padding=3:2"),
        ("ic4oc6iw32ow16kw3sw2", "x=2x4x32 w=6x4x3 stride=2 padding=0:1"),
        ("ic4oc6iw8ow4kw1sw2", "x=2x4x8 w=6x4x1 stride=2"),
        ("ic4oc6iw1kw2sw2", "x=2x4x1 w=6x4x2 stride=2 padding=0:1"),
        ("ic4oc6iw9kw3sh1ph0dh0", "x=2x4x9 w=6x4x3"),
    ],
)
def test_descriptors(registry, descriptor, text):
    assert [str(problem) for problem in registry.reader.read(descriptor)] == [f"conv {text}"]


@pytest.mark.parametrize(
    ("descriptor", "text"),
    [
        ("ic4ih9kh3", "x=2x4x9x9 window=3 stride=1"),
        ('mb3ic5_iw20ow10kw3sw2_n"net:pool"', "x=3x5x20 window=3 stride=2 padding=0:1"),
        ("ic4id6kd2sd2", "x=2x4x6x6x6 window=2 stride=2"),
        ("ic4ih9kh3dh1dw3", "x=2x4x9x9 window=3 stride=1 dilation=2"),
        ("ic4iw5ow9kw2pw3", "x=2x4x5 window=2 stride=1 padding=3:2"),
        # Unused inputs are left out only where they would make more windows.
        ("ic4iw10ow4kw3sw2pw0", "x=2x4x10 window=3 stride=2"),
        ("ic4iw20ow4kw3sw2pw1", "x=2x4x8 window=3 stride=2 padding=1:0"),
        ("ic4iw20ow4kw3sw2", "x=2x4x9 window=3 stride=2"),
    ],
)
def test_a_kernel_without_oc_is_pooling(registry, descriptor, text):
    assert registry.reader.read(descriptor) == registry.reader.read(f"pool kind=max {text}")


@pytest.mark.parametrize(
    ("descriptor", "text"),
    [
        ("ic4", "x=2x4 eps=0.0625"),
        ('mb5_ic4_ih7iw6_n"net:bn*2"', "x=5x4x7x6 eps=0.0625"),
        ("ic4id3eps1e-3nlayer", "x=2x4x3x3x3 eps=0.001"),
        ("eps.5_ic4iw9", "x=2x4x9 eps=0.5"),
    ],
)
def test_neither_kernel_nor_oc_is_batchnorm(registry, descriptor, text):
    assert registry.reader.read(descriptor) == registry.reader.read(f"batch_norm_train {text}")


@pytest.mark.parametrize(
    ("descriptor", "message"),
    [
        ("g2ic4ih9kh3", "a convolution needs oc"),
        ("ic4oc0ih9kh3", "a convolution needs oc"),
        ("ic4ih9oh7", "oh7 is no key of batchnorm; for pooling add kh, and for a convolution oc"),
        ("ih9kh3", "pooling needs ic"),
        ("mb4ih9", "batchnorm needs ic"),
        ("ic4id5iw5", "give the input's size"),
        ("ic4ih9kh3eps0.1", "eps is for batchnorm"),
        ("ic4ih9eps", "cannot read 'eps'"),
        ("ic4oc6ih9kh3dw1", "add iw"),
        ("ic4oc6", "give the input's size"),
        ("ic4oc6id5ih5kd1kh1", "give the input's size"),
        ("ic4oc6ih9iw9kh3", "iw and kw are needed"),
        ("ic4oc6ih9kh3sh0", "start from 1"),
        ("ic4oc6iw9kw3kh3", "add ih"),
        ("g4ic4oc6ih9kh3", "g4 does not divide oc6"),
        ("ic4oc6ih2kh5", "the filter spans 5"),
        ("ic4oc6ih9oh2kh3ph0", "would crop"),
        ("ic4oc6ih9kh3ic5", "ic is given twice"),
        ("ic4oc6ih9kh3zz1", "cannot read 'zz1'"),
        ("ic4oc6kh3ih" + "9" * 30, "cannot read"),
        ("--mb=8 ic4oc6ih9kh3", "options, such as --mb=8, are not read"),
    ],
)
def test_bad_descriptors_get_a_clear_error(registry, descriptor, message):
    with pytest.raises(ValueError, match=message):
        registry.reader.read(descriptor)


def test_a_file_is_a_list_of_tokens(registry):
    file = io.StringIO("# net\nic1oc1iw4kw1 ic2oc1iw4kw1 #ic9oc1iw4kw1\n\nic3oc1\\\n  iw4kw1\n")
    assert [problem.x[1] for problem in registry.reader.read_file(file, "net")] == [1, 2, 3]
