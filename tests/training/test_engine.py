import numpy as np
import pytest
import torch
from ignite.engine import Events

from monai_softae import bundle_path, denoise
from monai_softae.data.patches import Patches
from monai_softae.inference import load_model
from monai_softae.networks import SoftAE
from monai_softae.training import Progress, RunFolder, Soap, Trainer
from monai_softae.training.growth import grow_from
from tests.builders import ct_image
from tests.examples import Example


def trainer(folder=None, *, epochs=3, steps=4, device="cpu", **options):
    torch.manual_seed(0)
    network = SoftAE(channels=4, dilations=[1, 1])
    examples = [Example.noisy(seed) for seed in range(3)]
    handlers = [Progress(examples[:1])]
    if folder:
        handlers.append(RunFolder(folder, template=bundle_path("ldct_softae")))
    return Trainer(
        network=network,
        dataset=Patches(examples, network=network, device=device, steps=steps, size=24, resident=2),
        max_epochs=epochs,
        device=device,
        train_handlers=handlers,
        **{"optimizer": Soap, "learning_rate": 0.01, **options},
    )


def weights(run):
    return torch.nn.utils.parameters_to_vector(w.contiguous() for w in run.model.parameters())


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_training_leaves_a_bundle_that_denoises(tmp_path, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    run = trainer(tmp_path / "mine", steps=20, device=device)
    run.run()
    assert run.state.metrics["gain"] > 3
    assert load_model(tmp_path / "mine").name == "mine"
    noisy, clean, _ = Example.noisy(9).load()
    assert (denoise(noisy, model=tmp_path / "mine") - clean).std() < 0.7 * (noisy - clean).std()


def test_a_resumed_run_ends_as_an_unbroken_one_and_a_finished_run_stays(tmp_path):
    whole, broken = trainer(), trainer(tmp_path)
    whole.run()

    @broken.on(Events.ITERATION_COMPLETED(once=6))
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        broken.run()
    assert not (tmp_path / "models").exists()
    for epochs_done in (1, 3):
        resumed = trainer(tmp_path)
        assert resumed.state.epoch == epochs_done
        resumed.run()
        assert torch.equal(weights(resumed), weights(whole))


def test_another_run_or_other_files_are_not_overwritten(tmp_path):
    trainer(tmp_path / "run", epochs=1).run()
    with pytest.raises(ValueError, match=r"learning_rate = 0\.01, not 0\.5"):
        trainer(tmp_path / "run", epochs=1, learning_rate=0.5)
    with pytest.raises(FileExistsError, match="other files"):
        trainer(tmp_path)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("cosine", [0.933, 0.5, 0.067]), ("constant", [1, 1, 1]), ({"2": 0.5}, [1, 1, 0.5])],
)
def test_schedules(schedule, expected):
    run, rates = trainer(steps=1, schedule=schedule), []
    run.add_event_handler(
        Events.ITERATION_COMPLETED, lambda: rates.append(run.optimizer.param_groups[0]["lr"])
    )
    run.run()
    assert rates == pytest.approx(0.01 * np.array(expected), rel=0.01)


def test_a_diverged_run_saves_nothing(tmp_path):
    run = trainer(tmp_path, optimizer=torch.optim.SGD, learning_rate=1e30, clip=None)
    with pytest.raises(ValueError, match="diverged"):
        run.run()
    assert not list(tmp_path.iterdir())


def test_soap_is_adam_on_a_vector():
    torch.manual_seed(0)
    ours, theirs = (torch.zeros(5, requires_grad=True) for _ in range(2))
    optimizers = Soap([ours], lr=0.1), torch.optim.Adam([theirs], lr=0.1, betas=(0.95, 0.99))
    for _ in range(25):
        ours.grad = theirs.grad = torch.randn(5)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


def test_soap_steps_equally_far_along_each_axis_of_a_steady_gradient():
    torch.manual_seed(0)
    left, right = (torch.linalg.qr(torch.randn(3, 3)).Q for _ in range(2))
    weight = torch.zeros(3, 3)
    weight.grad = left * torch.tensor([1.0, 0.5, 0.2]) @ right
    optimizer = Soap([weight], lr=1.0)
    for _ in range(300):
        weight.zero_()
        optimizer.step()
    torch.testing.assert_close(-weight, left @ right, atol=0.02, rtol=0)


def test_a_grown_network_starts_where_the_small_one_ended():
    large = SoftAE(channels=20, dilations=[1, 1, 2, 3, 2, 4])
    grow_from(large, "ldct_softae")
    image = torch.from_numpy(ct_image())[None, None]
    assert (large(image) - load_model().network()(image)).std() < 0.2
    with pytest.raises(ValueError, match="does not fit"):
        grow_from(SoftAE(channels=8), "ldct_softae")


def test_no_threshold_is_left_below_zero_where_it_would_get_no_gradient():
    run = trainer(epochs=1)
    run.model.activations[0].threshold.data.fill_(-1)
    run.run()
    assert run.model.activations[0].threshold.min() >= 0
    assert run.model.activations[0].threshold.max() > 0
