"""Runs moto on a free loopback port, mended where it differs from EC2.

Usage: launcher.py SCRATCH_DIR. Prints the port, then serves until standard input
closes, which happens however the parent ends. Lines of input name process
sessions that the parent started (+ID) or saw end (-ID); those that are left
are killed on the way out, and SCRATCH_DIR is removed.
"""

import base64
import contextlib
import json
import logging
import os
import shutil
import signal
import sys
import threading

scratch = sys.argv[1]

# Each new account loads every built-in image, and moto has over a thousand.
os.environ["MOTO_AMIS_PATH"] = os.path.join(scratch, "amis.json")
with open(os.environ["MOTO_AMIS_PATH"], "w") as f:
    json.dump([{
        "ami_id": "ami-0f3caa1cf4417e51b", "name": "lab-base", "owner_id": "137112412989",
        "public": True, "architecture": "x86_64", "virtualization_type": "hvm",
        "root_device_type": "ebs", "creation_date": "2020-01-01T00:00:00.000Z",
    }], f)

from moto.ec2 import utils
from moto.ec2.models.amis import Ami, AmiBackend
from moto.ec2.models.elastic_block_store import EBSBackend
from moto.ec2.models.instances import Instance, InstanceBackend
from moto.ec2.responses import elastic_block_store as ebs_responses
from moto.ec2.responses import instances as instance_responses
from moto.ec2.responses.instances import InstanceResponse
from moto.ec2.responses.monitoring import Monitoring
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server


def patch(cls):
    """Replaces the method of the same name, and passes the original first."""
    def install(replacement):
        original = getattr(cls, replacement.__name__)
        setattr(cls, replacement.__name__, lambda *a, **kw: replacement(original, *a, **kw))
    return install


@patch(Instance)
def terminate(original, self):
    """EC2 frees the private addresses of a terminated instance."""
    if self.state == "terminated":
        return self.instance_state
    # Not del_subnet_ip, which hands the address to the very next launch and so
    # would hide that DNS records have to change.
    for subnet in self.ec2_backend.describe_subnets():
        subnet._subnet_ips = {ip: holder for ip, holder in subnet._subnet_ips.items() if holder is not self}
    self._private_ips = set()
    return original(self)


@patch(AmiBackend)
def copy_image(original, self, source_image_id, source_region, name=None, description=None):
    """A description in JSON sets attributes that no call of moto's can set."""
    image = original(self, source_image_id, source_region, name, description)
    image.root_device_type = "ebs"
    if description and description.startswith("{"):
        image.description = name
        vars(image).update(json.loads(description))
    return image


def image_mappings(image):
    disks = {image.root_device_name: getattr(image, "root_size", 8), **getattr(image, "disks", {})}
    return [{
        "DeviceName": device,
        "Ebs": {"SnapshotId": image.ebs_snapshot.id, "VolumeSize": size, "VolumeType": "gp3", "DeleteOnTermination": True},
    } for device, size in disks.items()]


Ami.block_device_mappings = property(image_mappings)


# moto's parser fills in defaults that are not EC2's, and reads Encrypted from the size.
InstanceResponse._parse_block_device_mapping = lambda self: self._get_param("BlockDeviceMappings", [])


@patch(instance_responses)
def parse_user_data(original, value):
    """moto decodes the user data of ModifyInstanceAttribute twice."""
    return original(base64.b64encode(value) if isinstance(value, bytes) else value)


@patch(InstanceBackend)
def run_instances(original, self, image_id, *args, **kwargs):
    """An instance gets the disks of its image, under those of the request."""
    if image_id in self.amis:
        disks = {m["DeviceName"]: m for m in image_mappings(self.amis[image_id])}
        for asked in kwargs.get("block_device_mappings") or []:
            device = asked["DeviceName"]
            if asked.get("NoDevice") is not None or asked.get("VirtualName"):
                disks.pop(device, None)
                continue
            defaults = disks.get(device, {"Ebs": {"DeleteOnTermination": True}})["Ebs"]
            disks[device] = {"DeviceName": device, "Ebs": {**defaults, **asked.get("Ebs", {})}}
        kwargs["block_device_mappings"] = list(disks.values())
    return original(self, image_id, *args, **kwargs)


@patch(EBSBackend)
def create_snapshots(original, self, instance_spec, description, tags):
    """moto ignores ExcludeDataVolumeIds."""
    kept = []
    for snapshot in original(self, instance_spec, description, tags):
        if snapshot.volume.id in instance_spec.get("ExcludeDataVolumeIds", []):
            self.delete_snapshot(snapshot.id)
        else:
            kept.append(snapshot)
    return kept


@patch(ebs_responses.ElasticBlockStore)
def describe_volume_attribute(_, self):
    """moto lacks the call. No volume of the lab has a product code."""
    volume = self.ec2_backend.get_volume(self._get_param("VolumeId"))
    return f"<DescribeVolumeAttributeResponse><volumeId>{volume.id}</volumeId><productCodes/></DescribeVolumeAttributeResponse>"


@patch(Monitoring)
def monitor_instances(_, self):
    """moto lacks the call, which the provider makes after each launch with monitoring."""
    self.error_on_dryrun()
    for instance_id in self._get_param("InstanceIds", []):
        self.ec2_backend.get_instance(instance_id).monitoring_state = "enabled"
    return "<MonitorInstancesResponse/>"


ebs_responses.CREATE_SNAPSHOTS_RESPONSE = ebs_responses.CREATE_SNAPSHOTS_RESPONSE.replace("status>", "state>")
utils.filter_dict_attribute_mapping["client-token"] = "client_token"

dispatch = DomainDispatcherApplication(create_backend_app)
one_at_a_time = threading.Lock()


def app(environ, start_response):
    # moto's models are not safe for threads.
    with one_at_a_time:
        return dispatch(environ, start_response)


def kill_sessions(sessions):
    for session in sessions:
        with contextlib.suppress(OSError):
            os.killpg(session, signal.SIGKILL)
    for name in os.listdir("/proc") if os.path.isdir("/proc") else []:
        with contextlib.suppress(OSError, ValueError):
            if os.getsid(int(name)) in sessions:
                os.kill(int(name), signal.SIGKILL)


logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = make_server("127.0.0.1", 0, app, threaded=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.port, flush=True)

sessions = set()
for line in sys.stdin:
    (sessions.add if line[0] == "+" else sessions.discard)(int(line[1:]))
kill_sessions(sessions)
shutil.rmtree(scratch, ignore_errors=True)
os._exit(0)
