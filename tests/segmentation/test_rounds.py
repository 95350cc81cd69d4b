from monai_cmr_moco.segmentation.rounds import run, together


def halve(number):
    """Asks for the half of its number until that is 1, and returns how often it asked."""
    steps = 0
    while number > 1:
        (number,) = yield [number]
        steps += 1
    return steps


def test_searches_of_any_length_share_their_rounds():
    rounds = []

    def answer(numbers):
        rounds.append(numbers)
        return [number // 2 for number in numbers]

    assert run(together([halve(8), together([halve(1), halve(5)]), together([])]), answer) == [3, [0, 2], []]
    assert rounds == [[8, 5], [4, 2], [2]]
